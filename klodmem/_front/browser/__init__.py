"""`klodmem browse`: search as you type. Only this folder imports Textual."""
