"""YAML in, frozen typed values out."""
