"""The `Dialect` of PostgreSQL."""

from headrace.sql.dialect import Dialect
from headrace.sql.postgres import catalog, changes, errors, rows, transactions
from headrace.sql.postgres.copy_text import CopyText


class Postgres(Dialect):
    name = "PostgreSQL"
    version_setting = "server_version"
    has_transactions = True
    row_version = "0, 0"
    text_form = CopyText

    greet = staticmethod(transactions.greet)
    begin = staticmethod(transactions.begin)
    commit = staticmethod(transactions.commit)
    fate_of = staticmethod(transactions.fate_of)
    qualified = staticmethod(catalog.qualified)
    refresh = staticmethod(catalog.refresh)
    locate = staticmethod(catalog.locate)
    inspect = staticmethod(catalog.inspect)
    may_create = staticmethod(catalog.may_create)
    may = staticmethod(catalog.may)
    grant = staticmethod(catalog.grant)
    create = staticmethod(catalog.create)
    add_column = staticmethod(catalog.add_column)
    alter = staticmethod(catalog.alter)
    remove_older = staticmethod(rows.remove_older)
    fastest_form = staticmethod(rows.fastest_form)
    insert = staticmethod(rows.insert)
    would_take = staticmethod(rows.would_take)
    try_no_rows = staticmethod(rows.try_no_rows)
    find = staticmethod(rows.find)
    classify = staticmethod(errors.classify)
    compare_and_set = staticmethod(changes.compare_and_set)
    delete = staticmethod(changes.delete)
    undeletable = staticmethod(changes.undeletable)
    hold = staticmethod(changes.hold)
    newest_rows = staticmethod(changes.newest_rows)
