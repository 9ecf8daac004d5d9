"""A period's work as Markdown, by day and project."""

from klodmem._answers.results import Results


def render_markdown(results: Results) -> str:
    return "\n".join(f"- {overview.session.title}" for overview in results.sessions)
