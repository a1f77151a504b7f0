"""The inside of the KEM core. Nothing here is public: import from ``kyberhdl.kem``."""
