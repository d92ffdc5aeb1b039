// Package acl evaluates policies for the stand-in as Headscale does: whether one is
// acceptable, and what it then allows. It shares no code with the controller's
// policy package, whose output it is there to test.
package acl
