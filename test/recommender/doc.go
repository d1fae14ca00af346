// Package recommender tests the shipped `holdfast recommender` against a real API
// server, with exactly the permissions that its manual lists.
package recommender
