"""One folder for each coding agent, behind the interface in `base`. Only `registry` imports them."""
