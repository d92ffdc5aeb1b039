// Package statuswriter writes the status of the kinds that have no children:
// TailnetSite and TailnetGrant. The plan sets their conditions, and their Tailnet's
// reconciler does what they ask for.
package statuswriter
