"""`suggest`: a sample -> its types -> secrets, joins and a mapping for each -> a trial."""
