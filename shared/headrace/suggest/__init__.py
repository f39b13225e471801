"""What the three `suggest` commands share. Guessing happens here alone, and `run` never does it.

A daemon samples its source, and makes a `Proposal` for each route. It tries the sample on the
settings that the printed file would give, and returns a `Suggestion`, which is printed as TOML.
"""

from headrace.suggest.columns import ColumnGuess, Columns, guess_columns
from headrace.suggest.names import unique_name
from headrace.suggest.proposals import Guess, Proposal, Suggestion, routes_file
from headrace.suggest.sampling import sampled, say
from headrace.suggest.secrets import is_secret, shown, withheld
from headrace.suggest.times import TimeGuess, guess_time
from headrace.suggest.trial import Trial, settings_of

__all__ = [
    "ColumnGuess",
    "Columns",
    "Guess",
    "Proposal",
    "Suggestion",
    "TimeGuess",
    "Trial",
    "guess_columns",
    "guess_time",
    "is_secret",
    "routes_file",
    "sampled",
    "say",
    "settings_of",
    "shown",
    "unique_name",
    "withheld",
]
