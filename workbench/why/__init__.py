"""This package measures why a model chose a tool: the odds of each choice, and how far each part sways them."""
