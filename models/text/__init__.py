"""From text to ids and back: vocabularies and chat templates."""
