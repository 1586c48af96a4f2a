"""The built-in checks of an audit, and the adapter for other packages' checks."""
