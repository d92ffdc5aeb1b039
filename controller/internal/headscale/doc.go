// Package headscale is a client for the part of Headscale's REST API that the
// controller needs. It speaks to 0.28, 0.29 and 0.30, and goes by the shape of
// their answers, never by a version.
//
// An answer counts only if it is recognisably Headscale's: a proxy's 404 is not
// "already gone", and a 200 without the expected field is not an empty list.
// Calls that are safe to repeat are retried briefly; creating a key never is.
// Redirects are not followed, and no key appears in an error.
package headscale
