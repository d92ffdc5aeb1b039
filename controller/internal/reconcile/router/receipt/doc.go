// Package receipt is what a router's creation leaves on record: the identity, which cannot change
// afterwards, and the receipt, which lists the objects that were made. Both are stored, so their
// form is fixed. The package is pure.
package receipt
