// Package labtest is the harness of test packages that run in the lab: one lab
// for the package, waits that say what they saw, and an account of the cluster
// when a test fails. It is no library for others.
package labtest
