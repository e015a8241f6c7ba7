"""The work behind the rules that need more than one package. Each is named after its command."""
