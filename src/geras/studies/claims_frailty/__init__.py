"""A frailty index of one's own from claims, and the predictive validity of any index (Segal et al., 2017)."""
