"""Pictures for slides, as SVG that needs no script and no outside font."""
