struct Step {
    void (*function)(void *);
    void *argument;
};
