"""Find the characters of a text that look wrong, with a discriminator. Private."""
