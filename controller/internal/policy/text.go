package policy

// MarshalText returns Text.
func (d *Document) MarshalText() ([]byte, error) { return []byte(d.Text()), nil }

// UnmarshalText is Parse, into a Document that is not in use yet.
func (d *Document) UnmarshalText(text []byte) error {
	parsed, err := Parse(text)
	if err == nil {
		*d = *parsed
	}
	return err
}
