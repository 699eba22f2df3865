"""From raw text to the stored token stream. Private."""
