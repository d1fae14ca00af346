// Package recommender tests the shipped `holdfast recommender` against a real API
// server, with exactly the rights that its manual lists.
package recommender
