"""Hot loops. Each exists twice, under one name and signature: in cpu/ and in cuda/."""
