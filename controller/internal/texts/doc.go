// Package texts prints lists of addresses, prefixes and the like, for policies, statuses and messages.
package texts
