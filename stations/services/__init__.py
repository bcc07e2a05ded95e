"""Operations on the stored data. No other code writes to the database."""
