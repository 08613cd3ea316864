"""Data files as people save them. ``files`` picks the reader.

Text goes through ``layout`` (the separator and header), ``quotes``, ``delimited`` (Arrow splits the cells), ``grid``
(what is not data is dropped) and ``cells`` (Arrow types them). A ``workbook`` joins at ``grid``.
"""
