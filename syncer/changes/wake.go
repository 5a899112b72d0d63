package changes

// Wake leaves one pending wake-up in a channel of capacity one.
func Wake(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
