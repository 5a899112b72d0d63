// Package runtime is what every controller needs and no rule of any: one loop for each object (Registry),
// a record of what each loop is doing (Watchdog), and the means to wake loops and find whom to wake.
package runtime
