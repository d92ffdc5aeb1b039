// Package admission does to the text of manifests what a cluster would. It is pure.
//
// It parses them as kubectl does, and puts objects of our kinds through the API server's
// own defaulting and validation code with the real CRDs. So it accepts what a cluster would accept
// under strict field validation, and returns it as the controller would see it. ConfigMaps, Secrets,
// Services, Ingresses and IngressClasses are checked for their fields, their metadata and what the
// controller reads; all other kinds are skipped.
package admission
