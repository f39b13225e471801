"""A parsing worker imports a batch's form, and must not pay for the driver."""

import subprocess
import sys

FORMS = "batches", "postgres.copy_text", "postgres.copy_binary", "crate.joined_text"


def test_no_form_imports_the_driver():
    modules = ", ".join(f"headrace.sql.{each}" for each in FORMS)
    program = f"import sys, {modules}; print('asyncpg' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
