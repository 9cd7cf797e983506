// Package filesystems tests parallel files whose ranks reach them through two mounts.
//
// METHANE_TEST_MOUNTS names the two, with a colon between them, and the script run sets them
// up. Without it, both are the folder for temporary files.
package filesystems
