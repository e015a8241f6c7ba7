"""The workflow steps that combine several packages. Each module is named after its command."""
