// Package examples holds complete programs, one in each folder, and the tests that run them
// as a user would. docs/guide.md says what each one shows.
package examples
