package apply

// The tests do not wait between the tries of a create.
func init() { firstPause = 0 }

// CreateTries is how often a recreate's create is sent before it is undone.
const CreateTries = createTries
