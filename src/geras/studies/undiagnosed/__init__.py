"""Finding the undiagnosed by what the diagnosed looked like, with a blinded chart review (Shao et al., 2019)."""
