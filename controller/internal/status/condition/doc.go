// Package condition builds the conditions of a status, and the problems that they tell of. It is pure.
package condition
