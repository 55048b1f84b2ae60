"""What each access touches: views fold into coordinates and masks."""
