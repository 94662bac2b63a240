"""The tables of Hmani et al. (2022) and Drozdowski et al. (2018), rebuilt on other faces."""
