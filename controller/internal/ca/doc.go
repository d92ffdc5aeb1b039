// Package ca is the built-in certificate authority. It does no I/O.
//
// A root can vouch only for servers in some DNS domains, and for no IP address. When the domains change, the root
// is issued again with the same key, so clients that have the earlier one go on trusting the earlier domains.
// A rotation makes a new key. The old key signs the new root once, and is then dropped. Servers send that cross
// certificate during the overlap, so their leaves verify under both roots.
package ca
