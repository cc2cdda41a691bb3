"""ConRTF: the D-FINE detector, trained with a loss that favours the edges that define rows and columns."""
