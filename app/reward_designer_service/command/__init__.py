"""The `reward-designer` command."""
