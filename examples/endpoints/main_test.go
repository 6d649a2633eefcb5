package main

func Example() {
	main()
	// Output:
	// Two replicas, and an address outside the database network
	//   ServiceCreate: Created Service shop/db
	//   EndpointSliceCreate: Created EndpointSlice shop/db-227e1cbd76-4-0: lists 2 endpoints
	//   BackendSkipped: members[shop/db].backends[2].Address: Forbidden: 198.51.100.7 is not allowed
	//   ServiceCreate: Created Service edge/db
	//   EndpointSliceCreate: Created EndpointSlice edge/db-227e1cbd76-4-0: lists 2 endpoints
	// The same two, in another order
	// One is replaced
	//   EndpointSliceUpdate: Updated EndpointSlice shop/db-227e1cbd76-4-0: adds 1 endpoint, removes 1 endpoint
	//   EndpointSliceUpdate: Updated EndpointSlice edge/db-227e1cbd76-4-0: adds 1 endpoint, removes 1 endpoint
}
