"""From text to ids and back: vocabularies, tokenizers and chat templates."""
