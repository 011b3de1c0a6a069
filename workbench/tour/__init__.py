"""The guided tour: recorded scenes, and recording them."""
