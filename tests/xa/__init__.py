"""Global transactions between Weir and PostgreSQL, under real transaction managers and application servers."""
