// Package controllermanager tests the hold, the command line and the start of the shipped
// controller manager. Its other controllers are tested in test/controllers.
package controllermanager
