"""Plan a study by simulation: choose its rows (``designs``) and a ``truth``, then draw data and fit (``studies``)."""
