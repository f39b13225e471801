"""The `Dialect` of CrateDB."""

from headrace.sql.crate import ageing, catalog, changes, copies, errors, rows
from headrace.sql.crate.joined_text import JoinedText
from headrace.sql.dialect import Dialect


class Crate(Dialect):
    name = "CrateDB"
    version_setting = "crate_version"
    has_transactions = False
    row_version = changes.ROW_VERSION
    text_form = JoinedText

    greet = staticmethod(catalog.greet)
    qualified = staticmethod(catalog.qualified)
    refresh = staticmethod(catalog.refresh)
    locate = staticmethod(catalog.locate)
    inspect = staticmethod(catalog.inspect)
    may_create = staticmethod(catalog.may_create)
    may = staticmethod(catalog.may)
    grant = staticmethod(catalog.grant)
    create = staticmethod(catalog.create)
    add_column = staticmethod(catalog.add_column)
    partition_times = staticmethod(ageing.partition_times)
    weakness = staticmethod(copies.weakness)
    remove_older = staticmethod(ageing.remove_older)
    fastest_form = staticmethod(rows.fastest_form)
    insert = staticmethod(rows.insert)
    try_no_rows = staticmethod(rows.try_no_rows)
    find = staticmethod(rows.find)
    classify = staticmethod(errors.classify)
    compare_and_set = staticmethod(changes.compare_and_set)
    pin = staticmethod(changes.pin)
    delete = staticmethod(changes.delete)
