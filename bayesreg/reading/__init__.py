"""Data files as people save them. ``files`` picks the reader.

Text goes through ``layout`` (the separator and header), ``quotes``, ``delimited`` (Arrow splits the cells),
``row_names``, ``grid`` (what is not data is dropped), ``cells`` (Arrow types them) and ``summaries`` (totals are
refused). A ``workbook`` joins at ``grid``.
"""
