package texts

import "fmt"

// Of prints each value. It returns nil if there is none.
func Of[T fmt.Stringer](values []T) []string {
	var all []string
	for _, value := range values {
		all = append(all, value.String())
	}
	return all
}
