"""The interpreters that models run in: choosing one, and building a model's recorded one."""
