"""All that holds, mutes, widens or forgives."""
