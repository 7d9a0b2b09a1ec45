"""Pure decoders and encoders for the model APIs. Nothing here does I/O."""
